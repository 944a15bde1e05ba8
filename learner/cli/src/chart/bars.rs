//! Bar charts with confidence intervals.

use super::{Area, COLOURS};
use anyhow::Result;
use plotters::prelude::*;

pub struct Bars {
    pub title: &'static str,
    /// Each with its label, its value and half the width of its interval.
    pub bars: Vec<(String, f64, f64)>,
}

impl super::Drawn for Bars {
    fn draw(&self, area: &Area<'_>) -> Result<()> {
        let top = self.bars.iter().map(|(_, value, half)| value + half).fold(1e-3, f64::max);
        let mut chart = ChartBuilder::on(area)
            .caption(self.title, ("sans-serif", 18))
            .margin(10)
            .x_label_area_size(36)
            .y_label_area_size(64)
            .build_cartesian_2d((0..self.bars.len().max(2) - 1).into_segmented(), 0.0..top * 1.05)?;
        let label = |place: &SegmentValue<usize>| match place {
            SegmentValue::CenterOf(place) => self.bars.get(*place).map(|bar| bar.0.clone()).unwrap_or_default(),
            _ => String::new(),
        };
        chart
            .configure_mesh()
            .disable_mesh()
            .y_labels(6)
            .x_label_formatter(&label)
            .label_style(("sans-serif", 14))
            .draw()?;
        let bars = || self.bars.iter().enumerate();
        let style = Histogram::vertical(&chart).style(COLOURS[1].filled()).margin(30);
        chart.draw_series(style.data(bars().map(|(place, bar)| (place, bar.1))))?;
        chart.draw_series(bars().map(|(place, &(_, value, half))| {
            ErrorBar::new_vertical(
                SegmentValue::CenterOf(place),
                (value - half).max(0.0),
                value,
                value + half,
                BLACK,
                12,
            )
        }))?;
        Ok(())
    }
}
