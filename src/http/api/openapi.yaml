openapi: 3.1.0
info:
  title: dataforge
  description: >-
    What the last passes found, and the queue of catalog corrections. Reads answer from the state.
    Names and texts come from the catalog and from commits, so treat them as untrusted.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers: [{url: /api/v1}]
security: [{token: []}, {}]
paths:
  /status:
    get:
      operationId: getStatus
      summary: The last good pass, counts, coverage and dependencies
      responses:
        "200": {description: The status, content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /models:
    get:
      operationId: listModels
      summary: Watched models, failing first
      parameters:
        - {name: status, in: query, schema: {$ref: "#/components/schemas/Status"}}
        - {$ref: "#/components/parameters/q"}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/offset"}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Page"}]
                properties:
                  models: {type: array, items: {$ref: "#/components/schemas/Model"}}
        default: {$ref: "#/components/responses/Problem"}
  /models/{urn}:
    get:
      operationId: getModel
      summary: A model with its root causes and every check upstream
      parameters: [{name: urn, in: path, required: true, schema: {type: string}}]
      responses:
        "200":
          description: The model
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Model"}]
                properties:
                  is_stale: {type: boolean, description: It has missed its passes}
                  incidents: {type: array, items: {$ref: "#/components/schemas/Incident"}}
                  lineage: {type: array, description: Nearest first, items: {$ref: "#/components/schemas/Node"}}
                  is_lineage_cut: {type: boolean}
        default: {$ref: "#/components/responses/Problem"}
  /incidents:
    get:
      operationId: listIncidents
      summary: Open root causes, worst first
      parameters:
        - {name: check, in: query, schema: {$ref: "#/components/schemas/Check"}}
        - {name: severity, in: query, schema: {type: string, enum: [info, warn, critical]}}
        - {name: model, in: query, description: The URN of a model that it hurts, schema: {type: string}}
        - {$ref: "#/components/parameters/q"}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/offset"}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Page"}]
                properties:
                  incidents: {type: array, items: {$ref: "#/components/schemas/Incident"}}
                  last_good_pass: {type: [string, "null"], format: date-time}
                  is_stale: {type: boolean, description: "Passes have been missed, so the list may be incomplete"}
        default: {$ref: "#/components/responses/Problem"}
  /incidents/{id}:
    get:
      operationId: getIncident
      summary: One open root cause, by its id or its incident's URN
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {description: The root cause, content: {application/json: {schema: {$ref: "#/components/schemas/Incident"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /incidents/{id}/accept:
    post:
      operationId: acceptIncident
      summary: Make this fault, and nothing else, part of the baseline. 409 if the data has changed since it was read
      parameters: [{$ref: "#/components/parameters/id"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [version], properties: {version: {type: string, description: As the root cause gave it}}}
      responses:
        "200": {description: As the output of accept, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Problem"}
  /docs:
    get:
      operationId: listDocs
      summary: Verified documents, stale first
      parameters:
        - {name: verdict, in: query, schema: {$ref: "#/components/schemas/Verdict"}}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/offset"}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Page"}]
                properties:
                  docs: {type: array, items: {$ref: "#/components/schemas/Doc"}}
                  swept_at: {type: [string, "null"], format: date-time}
        default: {$ref: "#/components/responses/Problem"}
  /audit:
    get:
      operationId: listAudit
      summary: The audit trail, newest first
      parameters:
        - {$ref: "#/components/parameters/entity"}
        - {name: before, in: query, description: Only entries older than this id, schema: {type: string}}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/AuditEntry"}}
                  next: {type: [string, "null"], description: The path of the next page}
        default: {$ref: "#/components/responses/Problem"}
  /proposals:
    get:
      operationId: listProposals
      summary: Corrections to the catalog, newest first
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/ProposalState"}}
        - {$ref: "#/components/parameters/entity"}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/offset"}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Page"}]
                properties:
                  proposals: {type: array, items: {$ref: "#/components/schemas/Proposal"}}
        default: {$ref: "#/components/responses/Problem"}
  /proposals/{id}:
    get:
      operationId: getProposal
      summary: One proposal
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {description: The proposal, content: {application/json: {schema: {$ref: "#/components/schemas/Proposal"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /proposals/{id}/{decision}:
    post:
      operationId: decideProposal
      summary: Approve, reject or undo one proposal. Repeating a decision changes nothing
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {name: decision, in: path, required: true, schema: {$ref: "#/components/schemas/Decision"}}
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Remarks"}}}}
      responses:
        "200": {$ref: "#/components/responses/Reviewed"}
        "409": {$ref: "#/components/responses/Reviewed"}
        default: {$ref: "#/components/responses/Problem"}
  /proposals/decisions:
    post:
      operationId: decideProposals
      summary: One decision for many proposals. An unknown id stops the whole batch
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/Remarks"}]
              required: [decision, ids]
              properties:
                decision: {$ref: "#/components/schemas/Decision"}
                ids: {type: array, items: {type: string}, minItems: 1, maxItems: 1000}
      responses:
        "200": {$ref: "#/components/responses/Reviewed"}
        "409": {$ref: "#/components/responses/Reviewed"}
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "DATAFORGE_TOKEN, where the server has one"}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    q: {name: q, in: query, description: Words that must all match in any letter case, schema: {type: string}}
    entity: {name: entity, in: query, description: A URN, schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    offset: {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
  responses:
    Problem:
      description: Why the request was refused or failed
      content: {application/json: {schema: {required: [error], properties: {error: {type: string}}}}}
    Reviewed:
      description: The proposals as they stand now. With 409, some could not be decided, and the rest were
      content:
        application/json:
          schema:
            properties:
              proposals: {type: array, items: {$ref: "#/components/schemas/Proposal"}}
              errors: {$ref: "#/components/schemas/Texts"}
              dry_run: {type: boolean, description: The server writes nothing}
  schemas:
    Texts: {type: array, items: {type: string}}
    Status: {type: string, enum: [failing, unknown, ok]}
    Check: {type: string, description: "A check's name, or lineage", examples: [freshness, schema, distribution, volume]}
    Verdict: {type: string, enum: [fresh, stale, unverified, unknown]}
    Decision: {type: string, enum: [approve, reject, undo]}
    ProposalState: {type: string, enum: [applied, held, waiting, rejected, expired, conflict, undone]}
    Page:
      properties:
        total: {type: integer, description: How many match on all pages}
        next: {type: [string, "null"], description: The path of the next page}
    Remarks:
      properties:
        reason: {type: string, maxLength: 1000}
        actor: {type: string, maxLength: 1000, description: Who decided. It is not verified}
    Overview:
      properties:
        now: {type: string, format: date-time}
        last_good_pass: {type: [string, "null"], format: date-time}
        is_stale: {type: boolean, description: "Passes have been missed, or none has succeeded"}
        failure:
          type: [object, "null"]
          properties: {at: {type: string, format: date-time}, reason: {type: string}}
        problems: {$ref: "#/components/schemas/Texts"}
        models:
          properties: {total: {type: integer}, failing: {type: integer}, unknown: {type: integer}, ok: {type: integer}}
        faults: {type: integer, description: Root causes with or without an incident}
        open_incidents: {type: integer}
        coverage: {type: object, description: "How many checks of each kind ran, and the commonest gaps"}
        dependencies: {type: array, items: {$ref: "#/components/schemas/Dependency"}}
    Dependency:
      properties:
        id: {type: string}
        name: {type: string}
        health: {type: string, enum: [not_configured, untried, working, failing]}
        detail: {type: string}
        last_success: {type: [string, "null"], format: date-time}
        last_error:
          type: [object, "null"]
          properties: {at: {type: string, format: date-time}, message: {type: string}}
    Model:
      properties:
        urn: {type: string}
        name: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        severity: {type: [string, "null"], description: Of its worst fault}
        checks: {properties: {ran: {type: integer}, total: {type: integer}}}
        datasets: {type: integer}
        owners: {$ref: "#/components/schemas/Texts"}
        faults: {type: array, items: {type: string}, description: Ids under /incidents}
        reason: {type: [string, "null"]}
        remedy: {type: [string, "null"]}
        checked_at: {type: [string, "null"], format: date-time}
    Node:
      properties:
        urn: {type: string}
        siblings: {$ref: "#/components/schemas/Texts"}
        parents: {$ref: "#/components/schemas/Texts"}
        checks:
          type: array
          items:
            properties:
              check: {$ref: "#/components/schemas/Check"}
              status: {$ref: "#/components/schemas/Status"}
              exempt: {type: boolean}
              severity: {type: string}
              note: {type: string}
              remedy: {type: string}
              fault: {type: string, description: The id of its root cause}
              is_symptom: {type: boolean}
    Incident:
      properties:
        id: {type: string}
        entity: {type: string}
        check: {$ref: "#/components/schemas/Check"}
        severity: {type: string, enum: [info, warn, critical]}
        title: {type: string}
        summary: {type: string, description: Markdown}
        details: {$ref: "#/components/schemas/Texts"}
        next_step: {type: string}
        since: {type: string, format: date-time}
        evidence: {type: [object, "null"], description: As in the output of scan}
        incident: {type: [string, "null"], description: Its URN in DataHub}
        stage: {type: [string, "null"]}
        version: {type: [string, "null"], description: What accepting it takes. Null if it cannot be accepted}
        assignees: {$ref: "#/components/schemas/Texts"}
        owners: {$ref: "#/components/schemas/Texts"}
        held: {type: [string, "null"], description: Why it has no open incident}
        silenced: {type: [string, "null"]}
        unconfirmed: {type: [string, "null"], description: Why the last pass could not confirm it}
        symptoms: {type: array, items: {type: object}}
        affected_models: {$ref: "#/components/schemas/Texts"}
    Doc:
      properties:
        doc: {type: string, description: A path or a URN}
        verdict: {$ref: "#/components/schemas/Verdict"}
        reason: {type: [string, "null"]}
        changes: {$ref: "#/components/schemas/Texts"}
        edits: {type: array, items: {type: object}}
        entities: {$ref: "#/components/schemas/Texts"}
        owners: {$ref: "#/components/schemas/Texts"}
        verified_at: {type: [string, "null"], format: date-time}
    AuditEntry:
      properties:
        id: {type: string}
        at: {type: string, format: date-time}
        kind: {type: string, enum: [event, decision, model_call, write]}
        actor: {type: string}
        entity: {type: [string, "null"]}
        summary: {type: string}
        detail: {type: object}
    Proposal:
      properties:
        id: {type: string}
        entity: {type: string}
        column: {type: [string, "null"]}
        kind: {type: string, enum: [description, tag, term, owner, deprecation, lineage]}
        fault: {type: string, enum: [missing, stale, contradictory, orphaned]}
        before: {type: [string, "null"]}
        after: {type: [string, "null"], description: Null removes}
        replaces: {type: [string, "null"], description: What undo restores}
        reasoning: {type: string}
        score: {type: number}
        factors:
          properties:
            clarity: {type: number}
            source_quality: {type: number}
            risk: {type: number}
            reversibility: {type: number}
        source: {type: string, description: The file and line that call for it}
        is_delicate: {type: boolean, description: "It overwrites a person's work, or a language model wrote it"}
        is_persons_text: {type: boolean}
        state: {$ref: "#/components/schemas/ProposalState"}
        note: {type: [string, "null"]}
        repository: {type: string}
        commit: {type: string}
        proposed_at: {type: string, format: date-time}
        changed_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}
        decided_by: {type: [string, "null"]}
        progress: {type: object, description: Bookkeeping that may change between releases}
