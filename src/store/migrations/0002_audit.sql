CREATE TABLE audit (
    scope TEXT NOT NULL,
    -- Starts with the time, so it orders the trail and pages it.
    id TEXT NOT NULL,
    entity TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (scope, id)
);
CREATE INDEX audit_by_entity ON audit (scope, entity, id);
