//! The impls on the user's struct: it is stored as its fields are, one after the other.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::Fields;
use syn::ext::IdentExt;

use crate::record::Record;

pub fn impls(record: &Record) -> TokenStream {
    let ((ty, traced), private) = (record.types(), quote!(::accfuse::__private));
    let (members, types) = record.members();
    let values = Vec::from_iter((0..members.len()).map(|k| format_ident!("__field{k}")));

    let structures = types.iter().map(|ty| quote!(<#ty as #private::Layout>::structure()));
    let structure = if let Fields::Named(_) = record.fields {
        let names = record.fields.iter().flat_map(|field| &field.ident).map(|name| name.unraw().to_string());
        quote!(#private::struct_structure(&[#((#names, #structures)),*]))
    } else {
        quote!(#private::tuple_structure(&[#(#structures),*]))
    };

    // Fields are copied and never borrowed, which a packed struct would forbid.
    let layout = quote! {
        const COLUMN_COUNT: ::core::primitive::usize = 0 #(+ <#types as #private::Layout>::COLUMN_COUNT)*;

        fn structure() -> ::std::string::String {
            #structure
        }

        fn column_types(__types: &mut ::std::vec::Vec<#private::Type>) {
            #(<#types as #private::Layout>::column_types(__types);)*
        }

        fn accumulator_types(__types: &mut ::std::vec::Vec<#private::Type>) {
            #(<#types as #private::Layout>::accumulator_types(__types);)*
        }

        fn visit_fields(
            __value: &Self,
            __visit: &mut impl ::core::ops::FnMut(#private::Type, &[::core::primitive::u8]),
        ) {
            #(<#types as #private::Layout>::visit_fields(&{ __value.#members }, __visit);)*
        }

        fn split_columns(
            __elements: ::std::borrow::Cow<'_, [Self]>,
            __columns: &mut #private::Columns,
        ) -> ::accfuse::Result<()> {
            #(#private::split_field::<Self, #types>(&__elements, |__value| __value.#members, __columns)?;)*
            ::core::result::Result::Ok(())
        }

        fn join_columns(
            mut __columns: &[::std::sync::Arc<#private::Column>],
            __range: ::core::ops::Range<::core::primitive::usize>,
        ) -> ::accfuse::Result<::std::vec::Vec<Self>> {
            #(let #values = #private::join_field::<#types>(&mut __columns, &__range)?;)*
            #private::try_tabulate(__range.len(), |__index| Self { #(#members: #values[__index]),* })
        }
    };
    let into_exp = quote! {
        fn into_exp(self) -> #traced {
            ::accfuse::constant::<Self>(self)
        }
    };
    TokenStream::from_iter([
        record.implement(quote!(::accfuse::Elem for #ty), quote!(type Exp = #traced;)),
        record.implement(quote!(::accfuse::Leaf for #ty), quote!()),
        record.implement(quote!(#private::Layout for #ty), layout),
        record.implement(quote!(#private::Sealed<::accfuse::Exp<#ty>> for #ty), quote!()),
        record.implement(quote!(::accfuse::IntoExp<#ty> for #ty), into_exp),
    ])
}
