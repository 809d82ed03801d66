//! What the pages for a notebook share.

use std::fmt::Display;

/// Text that stays text in HTML and in SVG. It has no line break, since a line may end evcxr's output.
pub fn escaped(text: impl Display) -> String {
    html_escape::encode_quoted_attribute(&text.to_string().replace(char::is_control, " ")).into()
}

/// A table with a row of headings, and one more at the start of each row.
pub fn table(caption: impl Display, headings: &[String], rows: impl Iterator<Item = Vec<String>>) -> String {
    let cell = |tag: &str, text: &String| format!("<{tag}>{}</{tag}>", escaped(text));
    let row = |cells: Vec<String>| {
        let cells = cells.iter().enumerate().map(|(k, text)| cell(if k == 0 { "th" } else { "td" }, text));
        format!("<tr>{}</tr>", String::from_iter(cells))
    };
    let headings = String::from_iter(headings.iter().map(|text| cell("th", text)));
    let (caption, rows) = (escaped(caption), String::from_iter(rows.map(row)));
    format!(
        "<div><code>{caption}</code><table style=\"margin-left:0\"><thead><tr>{headings}</tr></thead><tbody>{rows}</tbody></table></div>"
    )
}

/// Prints HTML in the form that evcxr shows in a notebook.
pub fn display(html: &str) {
    println!("EVCXR_BEGIN_CONTENT text/html\n{html}\nEVCXR_END_CONTENT");
}
