CREATE TABLE jobs (
    scope TEXT NOT NULL,
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    -- Jobs of one stream run in the order of `position`.
    stream TEXT NOT NULL,
    position BIGINT NOT NULL,
    body TEXT NOT NULL,
    failures BIGINT NOT NULL,
    -- In epoch milliseconds.
    retry_at BIGINT NOT NULL,
    last_error TEXT NOT NULL,
    PRIMARY KEY (scope, kind, id)
);
