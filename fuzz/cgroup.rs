//! No text of a cgroup file makes the agent panic, or is read as a figure that it does not have.
#![no_main]

#[path = "../edge-agent/src/cgroup/parse.rs"]
mod parse;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let values = parse::keyed(text, ["anon", "file", "usage_usec"]);
    for number in
        values.into_iter().chain([parse::number(text), parse::limit(text).and_then(|it| it.finite())]).flatten()
    {
        assert!(text.contains(&number.to_string()));
    }
    _ = (parse::sum(values), parse::pressure(text), parse::waited(text), parse::available(text));
});
