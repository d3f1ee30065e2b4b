CREATE TABLE fleet_tasks (
    id        INTEGER PRIMARY KEY,
    text      TEXT NOT NULL,
    prompt    TEXT NOT NULL,
    actor     TEXT NOT NULL,
    started   INTEGER NOT NULL,
    cancelled INTEGER NOT NULL DEFAULT 0,
    outcome   TEXT,
    summary   TEXT NOT NULL DEFAULT '',
    ended     INTEGER
) STRICT;

CREATE TABLE fleet_parts (
    task  INTEGER NOT NULL REFERENCES fleet_tasks ON DELETE CASCADE,
    agent TEXT NOT NULL,
    place INTEGER NOT NULL,
    part  TEXT NOT NULL,
    PRIMARY KEY (task, agent)
) STRICT, WITHOUT ROWID;

CREATE TABLE fleet_permissions (
    asker        TEXT NOT NULL COLLATE NOCASE,
    doer         TEXT NOT NULL COLLATE NOCASE,
    may_delegate INTEGER NOT NULL,
    may_query    INTEGER NOT NULL,
    PRIMARY KEY (asker, doer)
) STRICT, WITHOUT ROWID;

CREATE TABLE fleet_delegations (
    id         INTEGER PRIMARY KEY,
    key        TEXT UNIQUE, -- NULL: it was refused
    permission TEXT NOT NULL,
    task       TEXT NOT NULL,
    outcome    TEXT NOT NULL DEFAULT '"running"',
    run        INTEGER,
    started    INTEGER NOT NULL,
    ended      INTEGER
) STRICT;
