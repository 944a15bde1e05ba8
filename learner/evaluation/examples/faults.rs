//! Runs the fault simulation on COUNT seeds from FIRST, for `bench/faults`. A single seed that fails prints its journal.

use std::{error::Error, panic::catch_unwind};

fn main() -> Result<(), Box<dyn Error>> {
    let numbers = std::env::args().skip(1).map(|text| text.parse()).collect::<Result<Vec<u64>, _>>()?;
    let [first, count] = numbers[..] else { return Err("give the first seed and how many".into()) };
    let (mut resizes, mut scalings, mut evictions, mut boots, mut broken) = (0, 0, 0, 0, 0);
    for seed in first..first + count {
        match catch_unwind(|| trimtab_evaluation::faults::run(seed)) {
            Ok(Ok(tally)) => {
                resizes += tally.resizes;
                scalings += tally.scalings;
                evictions += tally.evictions;
                boots += tally.boots;
                continue;
            }
            Ok(Err(violation)) => {
                for it in violation.journal.iter().filter(|_| count == 1) {
                    println!("{} {} {:?} {it}: {:?} ({})", it.at.0 % 86_400, it.pod, it.cause, it.outcome, it.reason);
                }
                println!("{violation}");
            }
            Err(_) => println!("seed {seed} panics. `bench/faults {seed} 1` replays it"),
        }
        broken += 1;
    }
    println!(
        "{count} seeds, {broken} broken; {resizes} resizes, {scalings} scalings, {evictions} evictions, {boots} boots"
    );
    if broken == 0 { Ok(()) } else { Err("a rule was broken".into()) }
}
