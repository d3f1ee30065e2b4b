-- A delegate or a workflow's step has a parent, and the root is the run at the top.
ALTER TABLE runs ADD COLUMN parent INTEGER REFERENCES runs ON DELETE CASCADE;
ALTER TABLE runs ADD COLUMN root INTEGER;
-- Whoever starts a run a second time under the same ticket gets the first.
ALTER TABLE runs ADD COLUMN ticket TEXT;
ALTER TABLE runs ADD COLUMN verdict TEXT;
ALTER TABLE runs ADD COLUMN workflow TEXT;
-- These, like `tokens`, count a run's children in.
ALTER TABLE runs ADD COLUMN money REAL NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET (money, unpriced) =
    (SELECT total(cost), ifnull(sum(iif(cost IS NULL, input + output, 0)), 0) FROM usage WHERE run = runs.id);

CREATE INDEX runs_of_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE UNIQUE INDEX runs_by_ticket ON runs (ticket) WHERE ticket IS NOT NULL;
CREATE INDEX runs_of_workflow ON runs (workflow, id) WHERE workflow IS NOT NULL;
DROP INDEX runs_by_start;
CREATE INDEX runs_by_start ON runs (started, agenda_id, tokens, rehearsal, outcome, parent);
