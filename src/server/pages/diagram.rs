//! A workflow's graph, laid out from left to right.

use std::collections::HashMap;

use crate::protocol::workflow::Node;

pub const WIDTH: usize = 138;
pub const HEIGHT: usize = 58;
const COLUMN: usize = WIDTH + 30;
const ROW: usize = HEIGHT + 34;
/// Room for the arrows that go over and under the boxes.
const MARGIN: usize = 26;
/// With more columns, the drawing scrolls instead of shrinking.
const FITTING: usize = 6;

pub struct Diagram<'a> {
    pub boxes: Vec<(usize, usize, &'a Node)>,
    /// Each a class and an SVG path.
    pub arrows: Vec<(&'static str, String)>,
    pub width: usize,
    pub height: usize,
    pub fits: bool,
}

impl<'a> Diagram<'a> {
    /// `steps` come after those that they wait for.
    pub fn of(steps: &'a [Node]) -> Self {
        let (mut places, mut free_rows) = (HashMap::<&str, (usize, usize)>::new(), Vec::new());
        for step in steps {
            let sources = || step.after.iter().filter_map(|name| places.get(name.as_str()));
            let column = sources().map(|(column, _)| column + 1).max().unwrap_or(0);
            free_rows.resize(free_rows.len().max(column + 1), 0);
            let row = sources().map(|(_, row)| *row).min().unwrap_or(0).max(free_rows[column]);
            free_rows[column] = row + 1;
            places.insert(&step.name, (column, row));
        }
        let corner = |name: &str| places.get(name).map(|(column, row)| (2 + column * COLUMN, MARGIN + row * ROW));
        let (mut boxes, mut arrows) = (Vec::new(), Vec::new());
        for (step, own) in steps.iter().filter_map(|step| Some((step, corner(&step.name)?))) {
            boxes.push((own.0, own.1, step));
            arrows.extend(step.after.iter().filter_map(|name| corner(name)).map(|from| ("onward", onward(from, own))));
            arrows.extend(step.back.as_deref().and_then(corner).map(|to| ("back", back(own, to))));
        }
        Self {
            boxes,
            arrows,
            width: free_rows.len().saturating_sub(1) * COLUMN + WIDTH + 4,
            height: free_rows.iter().max().map_or(0, |rows| rows - 1) * ROW + HEIGHT + 2 * MARGIN,
            fits: free_rows.len() <= FITTING,
        }
    }
}

/// One that passes a column runs along the gap above its row, so that it is not taken for an arrow to the box there.
fn onward((x, y): (usize, usize), (to_x, to_y): (usize, usize)) -> String {
    let curve = |(x, y): (usize, usize), (to_x, to_y): (usize, usize)| {
        format!("C{0} {y} {0} {to_y} {to_x} {to_y}", x.midpoint(to_x))
    };
    let (start, end, gap) = ((x + WIDTH, y + HEIGHT / 2), (to_x - 6, to_y + HEIGHT / 2), y.max(to_y) - 12);
    let way = match to_x - x {
        COLUMN => curve(start, end),
        _ => format!("{}H{}{}", curve(start, (x + COLUMN, gap)), to_x - 30, curve((to_x - 30, gap), end)),
    };
    format!("M{} {}{way}h5", start.0, start.1)
}

fn back((x, y): (usize, usize), (to_x, to_y): (usize, usize)) -> String {
    let (start, end, under) = (x + WIDTH * 2 / 3, to_x + WIDTH / 3, y.max(to_y) + HEIGHT + 18);
    format!("M{start} {}V{}q0 8 -8 8H{}q-8 0 -8 -8V{}", y + HEIGHT, under - 8, end + 8, to_y + HEIGHT + 1)
}
