use super::*;

/// Sets `PATH.resources.requests.cpu` of the first document.
fn set(text: &str, path: &str) -> Result<String, usize> {
    let mut documents: Vec<_> = parse(text).unwrap().iter().map(Node::value).collect();
    let path = format!("{path}.resources.requests.cpu");
    let path: Vec<_> = path.split('.').map(|step| step.parse().map_or(step.into(), Step::Index)).collect();
    *entry(&mut documents[0], &path).unwrap() = "140m".into();
    edit(text, &documents)
}

#[test]
fn only_the_value_changes_whatever_the_layout() {
    for text in [
        "# é\na:\n  resources:\n    requests:\n      cpu: @  # why\n\n      memory: 1Gi\n",
        "\u{feff}a:\r\n    resources: {requests: {cpu: '@'}}\r\n---\r\nb: 1",
        "{\"a\": {\"resources\": {\"requests\": {\"cpu\": \"@\"}}}}",
    ] {
        assert_eq!(set(&text.replace('@', "0.5"), "a").unwrap(), text.replace('@', "140m"));
    }
}

#[test]
fn what_is_missing_is_added_in_the_style_around_it() {
    for (path, before, after) in [
        (
            "a.0",
            "a:\n- name: x\n  args:\n  - |\n    run\n\n# next\n- name: y",
            "a:\n- name: x\n  args:\n  - |\n    run\n  resources:\n    requests:\n      cpu: 140m\n\n# next\n- name: y",
        ),
        (
            "a",
            "a:\r\n    resources: {} # none\r\n      # limits:\r\n",
            "a:\r\n    resources: # none\r\n        requests:\r\n            cpu: 140m\r\n      # limits:\r\n",
        ),
        ("a", "a:\n  resources:\nb:", "a:\n  resources:\n    requests:\n      cpu: 140m\nb:"),
        ("a", "a:\n  b:\n\nc: 1\n", "a:\n  b:\n  resources:\n    requests:\n      cpu: 140m\n\nc: 1\n"),
        ("a", "a: {name: x }\n", "a: {name: x, resources: {requests: {cpu: 140m}} }\n"),
        (
            "a",
            "{\n  \"a\": {\n    \"b\": 1\n  }\n}",
            "{\n  \"a\": {\n    \"b\": 1,\n    \"resources\": {\"requests\": {\"cpu\": \"140m\"}}\n  }\n}",
        ),
        (
            "valuesContent",
            "valuesContent: |-\n  # mine\n  b: 1\nc: 2\n",
            "valuesContent: |-\n  # mine\n  b: 1\n  resources:\n    requests:\n      cpu: 140m\nc: 2\n",
        ),
        ("valuesContent", "c: 2\n", "c: 2\nvaluesContent: |-\n  resources:\n    requests:\n      cpu: 140m\n"),
    ] {
        assert_eq!(set(before, path).as_deref(), Ok(after));
    }
}

#[test]
fn a_change_to_an_anchor_does_not_reach_its_aliases() {
    let text = "a:\n  resources: &small\n    requests: {cpu: 1}\nb:\n  resources: *small\n";
    let after = "a:\n  resources: &small\n    requests: {cpu: 140m}\nb:\n  resources:\n    requests:\n      cpu: 1\n";
    assert_eq!(set(text, "a").as_deref(), Ok(after));
    assert_eq!(set("a: &all {name: x}\nb: *all\n", "a"), Err(0));
}

#[test]
fn a_text_that_would_fill_memory_or_the_stack_is_refused() {
    let laughs: String = (1..40).map(|level| format!("k{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    assert!(parse(&format!("k: &a0 {}\n{laughs}", "x".repeat(1000))).unwrap_err().contains("aliases"));
    assert!(parse(&"- ".repeat(100_000)).is_err());
}
