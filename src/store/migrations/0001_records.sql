-- One SQL text serves SQLite and PostgreSQL, so columns are BIGINT, DOUBLE PRECISION or TEXT.
CREATE TABLE records (
    scope TEXT NOT NULL,
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (scope, kind, id)
);
