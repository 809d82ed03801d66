//! Internal to accfuse, with no stable API: `#[derive(Elem)]` and `#[derive(Arrays)]`, which are documented there.

mod arrays;
mod element;
mod record;
mod traced;

use proc_macro2::TokenStream;
use syn::{DeriveInput, Error, parse_macro_input};

use record::Record;

// The facade's documentation of its re-export comes first, and this line ends it.
/// The generated code names the crate `accfuse`, so the dependency must not be renamed.
#[proc_macro_derive(Elem)]
pub fn derive_elem(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// The generated code names the crate `accfuse`, so the dependency must not be renamed.
#[proc_macro_derive(Arrays)]
pub fn derive_arrays(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    arrays::expand(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(input: DeriveInput) -> syn::Result<TokenStream> {
    let record = Record::new(input)?;
    Ok([element::impls, traced::definition, traced::impls].into_iter().map(|part| part(&record)).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_cannot_be_an_element_is_refused_with_the_reason() {
        for (source, reason) in [
            ("enum Colour { Red }", "an enum cannot be an element"),
            ("union Word { a: u32, b: f32 }", "a union cannot be an element"),
            ("struct View<'a> { inner: Inner<'a> }", "an element cannot borrow"),
            ("struct Name(&'static str);", "a reference or a pointer"),
            ("struct Deep { pairs: [(u8, &'static u8); 2] }", "a reference or a pointer"),
            ("struct Raw(*const u8);", "a reference or a pointer"),
        ] {
            let message = super::expand(syn::parse_str(source).unwrap()).unwrap_err().to_string();
            assert!(message.contains(reason), "{source}: {message}");
        }
    }
}
