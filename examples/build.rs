//! Turns the code of each notebook into a test, which `notebooks/cells.rs` includes.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use serde_json::Value;

/// A cell as statements. evcxr's commands go, and a last expression is displayed as evcxr would.
fn statements(cell: &Value) -> String {
    let lines = cell["source"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let code = String::from_iter(lines.filter(|line| !line.starts_with(':')));
    let is_expression = code.trim_end().ends_with(|last| !matches!(last, ';' | '}'));
    code + if is_expression { ".evcxr_display();\n" } else { "\n" }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=notebooks");
    let mut tests = String::new();
    for entry in fs::read_dir("notebooks")? {
        let path = entry?.path();
        let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".ipynb")) else {
            continue;
        };
        let notebook: Value = serde_json::from_slice(&fs::read(&path)?)?;
        let cells =
            notebook["cells"].as_array().into_iter().flatten().filter(|cell| cell["cell_type"] == "code");
        let (name, body) =
            (name.replace(|c: char| !c.is_alphanumeric(), "_"), String::from_iter(cells.map(statements)));
        tests += &format!(
            "#[test]\nfn notebook_{name}() -> Result<(), Box<dyn std::error::Error>> {{\n{body}Ok(())\n}}\n"
        );
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("notebooks.rs"), tests)?)
}
