use std::{fs, path::Path};

/// What every loop may use.
const SHARED: [&str; 2] = ["outbox", "destinations"];

/// The code of a module and of those below it, without comments, tests or white space.
fn code_of(module: &Path) -> String {
    let text = fs::read_to_string(module.with_extension("rs")).unwrap();
    let mut code: String = text.lines().map(|line| line.split("//").next().unwrap().trim()).collect();
    for child in fs::read_dir(module).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        if child.is_file() && !child.ends_with("tests.rs") {
            code += &code_of(&child.with_extension(""));
        }
    }
    code
}

/// The names in each path or `use` tree that begins with `root`.
fn names_under<'a>(code: &'a str, root: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for rest in code.split(root).skip(1) {
        let mut depth = 0;
        let end = rest.find(|c: char| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth <= 0 && !c.is_alphanumeric() && !"_:".contains(c)
        });
        names.extend(rest[..end.unwrap()].split(|c: char| !c.is_alphanumeric() && c != '_'));
    }
    names
}

#[test]
fn no_loop_imports_another() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/loops");
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let modules: Vec<_> = files.filter_map(|name| Some(name.strip_suffix(".rs")?.to_owned())).collect();
    let is_loop = |name: &str| modules.iter().any(|it| it == name) && !SHARED.contains(&name);

    for module in modules.iter().filter(|module| *module != "tests") {
        let code = code_of(&folder.join(module));
        let names = [names_under(&code, "super::"), names_under(&code, "loops::")].concat();
        assert_eq!(names.iter().find(|name| is_loop(name) && *name != module), None, "in {module}");
        assert!(!is_loop(module) || names.contains(&"Outbox"), "the imports of {module} were not found");
    }
}
