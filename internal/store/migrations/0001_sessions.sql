-- +goose Up
CREATE TABLE sessions (
    id         TEXT PRIMARY KEY,
    name       TEXT UNIQUE,      -- null if it has none, and once the session has ended
    settings   TEXT NOT NULL,    -- JSON; emptied when the session ends
    sandbox    TEXT NOT NULL,    -- its latest sandbox, for a new server to take back
    state_lost INTEGER NOT NULL, -- variables are gone, and no execution has said so yet
    created_at INTEGER NOT NULL, -- times are Unix milliseconds
    expires_at INTEGER NOT NULL,
    ending     TEXT,             -- null, 'deleted' or 'expired'
    ended_at   INTEGER
) STRICT;

CREATE INDEX sessions_by_end ON sessions (ended_at) WHERE ended_at IS NOT NULL;

CREATE TABLE replays (
    key         TEXT PRIMARY KEY, -- an Idempotency-Key
    fingerprint TEXT NOT NULL,    -- a hash of the request
    status      INTEGER NOT NULL, -- 0 until the request has been answered
    body        BLOB NOT NULL,
    created_at  INTEGER NOT NULL
) STRICT;
