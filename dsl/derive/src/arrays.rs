//! `#[derive(Arrays)]`: a struct of lazy arrays, and the struct of their values.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Result, parse_quote, parse_quote_spanned};

pub fn expand(input: DeriveInput) -> Result<TokenStream> {
    let DeriveInput { vis, ident: name, mut generics, data, .. } = input;
    let Data::Struct(syn::DataStruct { mut fields, .. }) = data else {
        return Err(Error::new_spanned(name, "only a struct can hold the arrays of a program"));
    };
    let (members, types): (Vec<_>, Vec<_>) =
        fields.members().zip(fields.iter().map(|field| field.ty.clone())).unzip();
    let values = Vec::from_iter(types.iter().map(|ty| quote!(<#ty as ::accfuse::Arrays>::Values)));
    for (field, value) in fields.iter_mut().zip(&values) {
        let ty = std::mem::replace(&mut field.ty, parse_quote!(#value));
        generics
            .make_where_clause()
            .predicates
            .push(parse_quote_spanned!(ty.span()=> #ty: ::accfuse::Arrays));
        field.attrs = vec![parse_quote!(#[doc = "The values of that field."])];
    }
    let (values_name, summary) =
        (format_ident!("{name}Values"), format!("The values of a [`{}`].", name.unraw()));
    let ((parameters, arguments, clause), private) =
        (generics.split_for_impl(), quote!(::accfuse::__private));
    let bounds = Vec::from_iter(clause.iter().flat_map(|clause| &clause.predicates));
    let body = if let Fields::Named(_) = fields { quote!(#clause #fields) } else { quote!(#fields #clause;) };
    let (lazy, own) = (quote!(#name #arguments), quote!(#values_name #arguments));
    let cloned = quote!(where #(#bounds,)* #(#values: ::core::clone::Clone + ::accfuse::Args<#types>,)*);
    Ok(quote! {
        #[doc = #summary]
        #[allow(dead_code)]
        #vis struct #values_name #generics #body

        impl #parameters ::core::clone::Clone for #own #cloned {
            fn clone(&self) -> Self {
                Self { #(#members: ::core::clone::Clone::clone(&self.#members)),* }
            }
        }

        impl #parameters #private::Sealed<#private::Lazy> for #lazy #clause {}

        impl #parameters ::accfuse::Arrays for #lazy #clause {
            type Values = #own;

            fn build(
                __next: &mut impl ::core::ops::FnMut(#private::Kind) -> ::std::sync::Arc<#private::Lazy>,
                __lengths: &mut impl ::core::iter::Iterator<Item = usize>,
            ) -> Self {
                Self { #(#members: ::accfuse::Arrays::build(__next, __lengths)),* }
            }

            fn push_arrays(__arrays: Self, __flat: &mut #private::Flat) {
                #(::accfuse::Arrays::push_arrays(__arrays.#members, __flat);)*
            }

            fn take_values(
                __values: &mut #private::Values<impl ::core::iter::Iterator<Item = ::std::sync::Arc<#private::Column>>>,
            ) -> #own {
                #values_name { #(#members: <#types as ::accfuse::Arrays>::take_values(__values)),* }
            }
        }

        impl #parameters #private::Sealed<[#lazy; 1]> for #own #clause {}

        impl #parameters ::accfuse::Args<#lazy> for #own #cloned {
            fn push_arguments<'__a>(self, __call: &mut #private::Arguments<'__a>) -> ::accfuse::Result<()> where Self: '__a {
                #(::accfuse::Args::<#types>::push_arguments(self.#members, __call)?;)*
                ::core::result::Result::Ok(())
            }
        }

        impl #parameters #private::Sealed<[#lazy; 1]> for &#own #clause {}

        impl #parameters ::accfuse::Args<#lazy> for &#own #cloned {
            fn push_arguments<'__a>(self, __call: &mut #private::Arguments<'__a>) -> ::accfuse::Result<()> where Self: '__a {
                ::accfuse::Args::<#lazy>::push_arguments(<#own as ::core::clone::Clone>::clone(self), __call)
            }
        }
    })
}
