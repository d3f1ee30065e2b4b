-- A key that expired or was deleted keeps its row for a while, so that its versions never repeat.
CREATE TABLE shared_keys (
    namespace TEXT NOT NULL,
    key       TEXT NOT NULL,
    value     TEXT NOT NULL,
    version   INTEGER NOT NULL,
    expires   INTEGER,
    author    TEXT NOT NULL,
    updated   INTEGER NOT NULL,
    PRIMARY KEY (namespace, key)
);
CREATE INDEX shared_keys_by_expiry ON shared_keys (expires) WHERE expires IS NOT NULL;

-- The text of each is a Markdown file, named by its id.
CREATE TABLE knowledge (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    hash   TEXT NOT NULL UNIQUE,
    author TEXT NOT NULL,
    source TEXT NOT NULL,
    at     INTEGER NOT NULL
);

-- On a hub: the agents that it invited. Each one's key is derived from its salt.
CREATE TABLE remotes (
    name TEXT PRIMARY KEY,
    salt TEXT NOT NULL,
    -- The home that took up the invitation.
    home TEXT,
    card TEXT
);

-- On a hub: the commands that remote agents have not answered yet, and the answers to tasks.
CREATE TABLE remote_orders (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    agent   TEXT NOT NULL REFERENCES remotes ON DELETE CASCADE,
    id      TEXT NOT NULL,
    call    TEXT NOT NULL,
    lasting INTEGER NOT NULL,
    answer  TEXT,
    at      INTEGER NOT NULL,
    UNIQUE (agent, id)
);

-- On a remote agent: the hub's commands that it has begun, and their answers.
CREATE TABLE hub_orders (
    id     TEXT PRIMARY KEY,
    answer TEXT,
    at     INTEGER NOT NULL
);
CREATE INDEX hub_orders_by_age ON hub_orders (at);
