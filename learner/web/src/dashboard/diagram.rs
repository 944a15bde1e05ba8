//! Boxes with arrows from callers to callees.

use maud::{Markup, html};
use trimtab_scaling::graph::without_cycles;

const BOX: (usize, usize) = (150, 52);
const PITCH: (usize, usize) = (210, 70);

pub struct Service<'a> {
    pub name: &'a str,
    pub caption: String,
}

/// Each service's corner: a column to the right of its furthest caller.
fn layout(count: usize, calls: &[(usize, usize)]) -> Vec<(usize, usize)> {
    let (mut depths, onward) = (vec![0; count], without_cycles(calls.iter().copied()));
    for _ in 0..count {
        for &(caller, callee) in &onward {
            depths[callee] = depths[callee].max(depths[caller] + 1);
        }
    }
    let corner = |(at, depth): (usize, &usize)| {
        (2 + depth * PITCH.0, 2 + depths[..at].iter().filter(|it| *it == depth).count() * PITCH.1)
    };
    depths.iter().enumerate().map(corner).collect()
}

/// A call has the places of its caller and its callee among the `services`.
pub fn diagram(label: &str, services: &[Service<'_>], calls: &[(usize, usize)]) -> Markup {
    let corners = layout(services.len(), calls);
    let (width, height) =
        corners.iter().fold((0, 0), |most, (x, y)| (most.0.max(x + BOX.0 + 2), most.1.max(y + BOX.1 + 2)));
    html! { .table role="region" aria-label=(label) tabindex="0" {
        svg.graph width=(width) height=(height) aria-hidden="true" {
            @for &(caller, callee) in calls {
                @let ((x, y), (to_x, to_y)) = (corners[caller], corners[callee]);
                @let (x, y, to_y) = (x + BOX.0, y + BOX.1 / 2, to_y + BOX.1 / 2);
                path d=(format!("M{x} {y}C{0} {y} {0} {to_y} {to_x} {to_y}m-7 -4l7 4l-7 4", (x + to_x) / 2)) {}
            }
            @for (service, &(x, y)) in services.iter().zip(&corners) {
                rect x=(x) y=(y) width=(BOX.0) height=(BOX.1) rx="6" {}
                text.name x=(x + 10) y=(y + 21) { (format!("{:.17}", service.name)) }
                text x=(x + 10) y=(y + 40) { (format!("{:.21}", service.caption)) }
            }
        }
    } }
}
