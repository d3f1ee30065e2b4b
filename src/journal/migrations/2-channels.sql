-- `since` is when the channel first connected: nothing older is fetched from its history.
CREATE TABLE channels (
    name  TEXT PRIMARY KEY,
    since INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE pairings (
    channel TEXT PRIMARY KEY,
    code    TEXT NOT NULL,
    lapses  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- What was said to an owner stays apart from what is said in the same chat at lower trust.
CREATE TABLE chats (
    channel      TEXT NOT NULL,
    chat         TEXT NOT NULL,
    confidential INTEGER NOT NULL,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    PRIMARY KEY (channel, chat, confidential)
) STRICT, WITHOUT ROWID;

-- The request that is the agent's latest message in a chat, and so can be answered in plain words.
CREATE TABLE last_requests (
    channel  TEXT NOT NULL,
    chat     TEXT NOT NULL,
    approval INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    PRIMARY KEY (channel, chat)
) STRICT, WITHOUT ROWID;

-- A row loses its `message` once that is answered, and stays so that a repeat is known.
CREATE TABLE inbox (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL,
    key     TEXT NOT NULL,
    chat    TEXT NOT NULL,
    at      INTEGER NOT NULL,
    message TEXT,
    run     INTEGER REFERENCES runs ON DELETE SET NULL,
    UNIQUE (channel, key)
) STRICT;
CREATE INDEX inbox_of_chat ON inbox (channel, chat, at);
CREATE INDEX inbox_of_run ON inbox (run);
CREATE INDEX unanswered ON inbox (channel, id) WHERE message IS NOT NULL;

-- A row goes when the platform has accepted its last part.
CREATE TABLE parcels (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL,
    at      INTEGER NOT NULL,
    parcel  TEXT NOT NULL,
    sent    INTEGER NOT NULL DEFAULT 0
) STRICT;

ALTER TABLE outbox ADD COLUMN approval INTEGER;

-- For a turn that has no run of its own: a message that the agent sent unasked.
ALTER TABLE turns ADD COLUMN tainted INTEGER NOT NULL DEFAULT 0;
