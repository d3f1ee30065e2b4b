//! How `top` looks, at any size.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table, Wrap};

use super::sight::Sight;
use super::{Pane, Top};
use crate::cli::theme::{Ink, Theme};
use crate::protocol::desk::Request;
use crate::protocol::models::money;
use crate::protocol::run::Outcome;
use crate::protocol::text::preview;
use crate::protocol::view::{AgendaView, Health, RunView, State};

const PROBLEMS: usize = 3;
/// Below these, only the chosen pane is shown, and only its main columns.
const TALL: u16 = 10;
const WIDE: u16 = 70;

/// A column's head and width, and whether a narrow terminal has it too.
type Column = (&'static str, Constraint, bool);

fn cell(text: impl ToString) -> Span<'static> {
    preview(&text.to_string(), 400).into()
}

fn inked(theme: Theme, ink: Option<Ink>, text: impl ToString) -> Span<'static> {
    let colour = ink.and_then(|ink| theme.colour(ink));
    cell(text).fg(colour.map_or(Color::Reset, Color::Indexed))
}

fn header(theme: Theme, Sight { overview, status, .. }: &Sight) -> Vec<Line<'static>> {
    let state = match (status.running, status.health) {
        (false, _) => inked(theme, Some(Ink::Warning), "not running"),
        (true, Health::Healthy) => inked(theme, Some(Ink::Good), status.health),
        (true, Health::Degraded) => inked(theme, Some(Ink::Warning), status.health),
        (true, Health::Failing) => inked(theme, Some(Ink::Bad), status.health),
    };
    let tick = if status.running { format!(" · tick {}", status.tick) } else { String::new() };
    let cost = status.cost_today.filter(|cost| *cost > 0.0).map(|cost| format!(" · cost {}", money(Some(cost))));
    let spent =
        format!("{tick} · {} of {} tokens today{}", status.tokens_today, overview.budget, cost.unwrap_or_default());
    let name = inked(theme, Some(Ink::Accent), &overview.name).bold();
    let mut lines = vec![Line::from(vec![name, " · ".into(), state, spent.into()])];
    let outage = overview.outage.iter().map(|cause| format!("The model is not available: {cause}"));
    let problems = outage.chain(status.problems.iter().take(PROBLEMS).map(ToString::to_string));
    let more = status.problems.get(PROBLEMS..).filter(|more| !more.is_empty());
    let more = more.map(|more| format!("and {} more; `mantisclaw check` lists them", more.len()));
    lines.extend(problems.chain(more).map(|problem| inked(theme, Some(Ink::Warning), problem).into()));
    lines
}

fn request_row(theme: Theme, Request { approval, question }: &Request) -> Vec<Span<'static>> {
    let asks = if *question { approval.reason.clone() } else { format!("{} {}", approval.tool, approval.args) };
    vec![cell(approval.id), cell(&approval.agenda), inked(theme, Some(Ink::Warning), asks)]
}

fn agenda_row(theme: Theme, agenda: &AgendaView) -> Vec<Span<'static>> {
    let ink = match agenda.state {
        State::Running | State::Due => Some(Ink::Good),
        State::Waiting | State::Paused => Some(Ink::Warning),
        State::Blocked | State::Held => Some(Ink::Bad),
        State::Resting | State::Idle => None,
    };
    vec![cell(&agenda.name), inked(theme, ink, agenda.state), cell(&agenda.wakes)]
}

fn run_row(theme: Theme, sight: &Sight, run: &RunView) -> Vec<Span<'static>> {
    let ink = match run.outcome {
        Outcome::Running => Some(Ink::Good),
        Outcome::Waiting => Some(Ink::Warning),
        outcome => outcome.is_stop().then_some(Ink::Bad),
    };
    let [started, now] = [run.started, sight.overview.now].map(|time| time.with_timezone(&sight.overview.zone));
    let started = started.format(if started.date_naive() == now.date_naive() { "%T" } else { "%b %e" });
    let step = run.steps.last().filter(|_| run.outcome == Outcome::Running);
    let summary = step.map_or(run.summary.clone(), |step| format!("step {}: {}", run.steps.len(), step.tool));
    vec![
        cell(run.id),
        cell(started),
        cell(&run.agenda),
        inked(theme, ink, run.outcome),
        cell(run.tokens),
        cell(summary),
    ]
}

impl Top {
    pub(super) fn draw(&mut self, frame: &mut Frame<'_>) {
        let head = self.sight.as_ref().map_or(vec!["Reading…".into()], |sight| header(self.theme, sight));
        let Rect { width, height, .. } = frame.area();
        let rows: usize = head.iter().map(|line| line.width().div_ceil(width.max(1).into())).sum();
        let rows = rows.min((height / 4).max(1).into()) as u16;
        let [top, body, bottom] = Layout::vertical([Length(rows), Fill(1), Length(1)]).areas(frame.area());
        frame.render_widget(Paragraph::new(head).wrap(Wrap { trim: true }), top);
        let keys = self.page.as_ref().map_or("q quit  Tab pane  ↑↓ choose  Enter open".into(), |page| {
            format!("q back  ↑↓ scroll  {}", page.subject.keys())
        });
        let footer = match (&self.said, &self.trouble) {
            (Some(said), _) => cell(said),
            (_, Some(trouble)) => inked(self.theme, Some(Ink::Bad), trouble),
            _ => keys.dim(),
        };
        frame.render_widget(footer, bottom);
        if let Some(page) = &mut self.page {
            // An upper bound on the rows that wrapping makes, so that the end can always be reached.
            let rows = |line: &str| 1 + 2 * (console::measure_text_width(line) / usize::from(body.width.max(1)));
            let last = page.text.lines().map(rows).sum::<usize>().saturating_sub(body.height.saturating_sub(1).into());
            page.scroll = page.scroll.min(last.min(i16::MAX as usize) as u16);
            let text = Paragraph::new(page.text.as_str()).wrap(Wrap { trim: false }).scroll((page.scroll, 0));
            return frame.render_widget(text.block(Block::new().borders(Borders::TOP)), body);
        }
        let Some(sight) = &self.sight else { return };
        let rows: [Vec<_>; 3] = [
            sight.requests.iter().map(|request| request_row(self.theme, request)).collect(),
            sight.status.agendas.iter().map(|agenda| agenda_row(self.theme, agenda)).collect(),
            sight.runs.iter().map(|run| run_row(self.theme, sight, run)).collect(),
        ];
        let height =
            |rows: usize, share: u16| Length((rows.max(1) + 2).min((body.height / share).max(3).into()) as u16);
        let heights = match body.height {
            ..TALL => [Pane::Requests, Pane::Agendas, Pane::Runs]
                .map(|pane| Length(u16::from(pane == self.pane) * body.height)),
            _ if rows[0].is_empty() => [Length(0), height(rows[1].len(), 2), Fill(1)],
            _ => [height(rows[0].len(), 4), height(rows[1].len(), 3), Fill(1)],
        };
        let areas: [Rect; 3] = Layout::vertical(heights).areas(body);
        for ((pane, rows), area) in [Pane::Requests, Pane::Agendas, Pane::Runs].into_iter().zip(rows).zip(areas) {
            self.draw_pane(frame, pane, rows, area);
        }
    }

    fn draw_pane(&mut self, frame: &mut Frame<'_>, pane: Pane, rows: Vec<Vec<Span<'static>>>, area: Rect) {
        let (title, empty, columns): (_, _, &[Column]) = match pane {
            Pane::Requests => {
                ("Waiting for you", "", &[("ID", Length(5), false), ("AGENDA", Fill(1), true), ("ASKS", Fill(3), true)])
            }
            Pane::Agendas => (
                "Agendas",
                "No agendas; add one to identity/agenda.md.",
                &[("AGENDA", Fill(1), true), ("STATE", Length(7), true), ("WOKEN BY", Fill(2), false)],
            ),
            Pane::Runs => (
                "Runs",
                "No runs yet.",
                &[
                    ("RUN", Length(6), true),
                    ("STARTED", Length(8), false),
                    ("AGENDA", Fill(1), true),
                    ("OUTCOME", Length(9), true),
                    ("TOKENS", Length(6), false),
                    ("SUMMARY", Fill(2), false),
                ],
            ),
        };
        let chosen = pane == self.pane;
        let title =
            Line::from(vec!["─ ".into(), inked(self.theme, chosen.then_some(Ink::Accent), title).bold(), " ".into()]);
        let block = Block::new().borders(Borders::TOP).title(title);
        if rows.is_empty() {
            return frame.render_widget(Paragraph::new(empty.dim()).block(block), area);
        }
        let fits = |column: &Column| column.2 || area.width >= WIDE;
        let row = |cells: Vec<Span<'static>>| {
            Row::new(cells.into_iter().zip(columns).filter(|(_, column)| fits(column)).map(|(cell, _)| cell))
        };
        let table =
            Table::new(rows.into_iter().map(row), columns.iter().filter(|column| fits(column)).map(|column| column.1))
                .header(row(columns.iter().map(|column| column.0.dim()).collect()))
                .row_highlight_style(if chosen { Style::new().reversed() } else { Style::new() })
                .block(block);
        let state = &mut self.tables[pane as usize];
        state.select(state.selected().or(Some(0)));
        frame.render_stateful_widget(table, area, state);
    }
}
