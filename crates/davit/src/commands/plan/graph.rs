//! The needs graph as SVG: each release stands one column right of its deepest need.

use std::collections::BTreeMap;

use davit_deploy::plan::ReleaseRow;
use maud::{Markup, html};
use unicode_width::UnicodeWidthStr;

use super::markup::{color, plain};
use super::tables::change_name;

const BOX_HEIGHT: usize = 40;
const ROW_PITCH: usize = 50;
const COLUMN_GAP: usize = 64;
const CHARACTER_WIDTH: usize = 8;

/// Returns empty markup if there is no release.
pub(super) fn draw(releases: &[ReleaseRow]) -> Markup {
    let Some(longest) = releases.iter().map(|row| row.id.width().max(12)).max() else {
        return html! {};
    };
    let box_width = longest * CHARACTER_WIDTH + 28;
    let places: BTreeMap<_, _> = releases
        .iter()
        .zip(0..)
        .map(|(row, at)| (&row.id, at))
        .collect();
    let needs_of = |row: &ReleaseRow| {
        row.needs
            .iter()
            .filter_map(|id| places.get(id).copied())
            .collect()
    };
    let needs: Vec<Vec<usize>> = releases.iter().map(needs_of).collect();
    let mut filled = BTreeMap::<usize, usize>::new();
    let corner = |column: usize| {
        let row = filled.entry(column).or_default();
        *row += 1;
        (
            column * (box_width + COLUMN_GAP) + 1,
            (*row - 1) * ROW_PITCH + 1,
        )
    };
    let corners: Vec<_> = depths(&needs).into_iter().map(corner).collect();

    let edge = |(from_x, from_y): (usize, usize), (x, y): (usize, usize)| {
        let (start, from_y, y) = (
            from_x + box_width,
            from_y + BOX_HEIGHT / 2,
            y + BOX_HEIGHT / 2,
        );
        let bend = x.saturating_sub(COLUMN_GAP / 2);
        format!("M{start} {from_y}C{bend} {from_y} {bend} {y} {x} {y}")
    };
    let width = corners
        .iter()
        .map(|(x, _)| x + box_width + 1)
        .max()
        .unwrap_or(0);
    let height = corners
        .iter()
        .map(|(_, y)| y + BOX_HEIGHT + 1)
        .max()
        .unwrap_or(0);
    let label = "Releases, each to the right of those it needs";
    html! {
        svg role="img" aria-label=(label) width=(width) height=(height) {
            @for (needs, &corner) in needs.iter().zip(&corners) {
                @for &need in needs { path d=(edge(corners[need], corner)) {} }
            }
            @for (index, (release, (x, y))) in releases.iter().zip(&corners).enumerate() {
                g transform={ "translate(" (x) " " (y) ")" } {
                    rect width=(box_width) height=(BOX_HEIGHT) rx="4" {}
                    rect width="6" height=(BOX_HEIGHT) style={ "fill:" (color(index)) ";stroke:none" } {}
                    text x="14" y="17" { (plain(&release.id)) }
                    text.change x="14" y="32" { (change_name(release.change)) }
                }
            }
        }
    }
}

/// The length of the longest chain of needs behind each release. The graph has no cycle.
fn depths(needs: &[Vec<usize>]) -> Vec<usize> {
    let mut depths = vec![0; needs.len()];
    for _ in 0..needs.len() {
        let mut settled = true;
        for (release, needs) in needs.iter().enumerate() {
            let depth = needs
                .iter()
                .map(|&need| depths[need] + 1)
                .max()
                .unwrap_or(0);
            settled &= std::mem::replace(&mut depths[release], depth) == depth;
        }
        if settled {
            break;
        }
    }
    depths
}
