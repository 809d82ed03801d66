//! The struct that a closure sees, and its impls.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Fields, Generics, Member, Type, TypePath, parse_quote};

use crate::record::Record;

pub fn definition(record: &Record) -> TokenStream {
    let Record { visibility, name, traced_name, .. } = record;
    let (mut generics, mut fields) = (record.generics.clone(), record.fields.clone());
    for (k, field) in fields.iter_mut().enumerate() {
        let ty = &field.ty;
        let mut traced: Type = parse_quote!(<#ty as ::accfuse::Elem>::Exp);
        // Rust cannot infer `T` from a `T::Exp`, so `PairExp { a: x }` would need a turbofish. It
        // can from a parameter that defaults to `T::Exp`, and whose bound leads back to `T`.
        if tells_parameters(ty, &record.generics) {
            let parameter = format_ident!("__Field{k}");
            generics.params.push(parse_quote!(#parameter = #traced));
            let bounds = &mut generics.make_where_clause().predicates;
            bounds.push(parse_quote!(#parameter: ::accfuse::Traced<Elem = #ty>));
            traced = parse_quote!(#parameter);
        }
        field.ty = traced;
        // Other attributes belong to the derives of the user's struct.
        field.attrs.retain(|attribute| attribute.path().is_ident("doc"));
        if field.attrs.is_empty() {
            field.attrs.push(parse_quote!(#[doc = "The field as a closure sees it."]));
        }
    }
    let (summary, bounds) = (format!("A [`{}`] as a closure sees it.", name.unraw()), &generics.where_clause);
    let body = match &fields {
        Fields::Named(_) => quote!(#bounds #fields),
        Fields::Unnamed(_) | Fields::Unit => quote!(#fields #bounds;),
    };
    quote! {
        #[doc = #summary]
        #[allow(dead_code, nonstandard_style, private_bounds, private_interfaces)]
        #visibility struct #traced_name #generics #body
    }
}

pub fn impls(record: &Record) -> TokenStream {
    let ((ty, traced), private) = (record.types(), quote!(::accfuse::__private));
    let (members, types) = record.members();
    let as_traced = Vec::from_iter(types.iter().map(|ty| quote!(<#ty as ::accfuse::Elem>::Exp)));

    let terms = quote! {
        type Elem = #ty;

        fn push_terms(__traced: Self, __terms: &mut ::std::vec::Vec<#private::Term>) {
            #(<#as_traced as ::accfuse::Traced>::push_terms(__traced.#members, __terms);)*
        }

        fn from_terms(__next: &mut impl ::core::ops::FnMut() -> #private::Term) -> Self {
            Self { #(#members: <#as_traced as ::accfuse::Traced>::from_terms(__next)),* }
        }
    };
    TokenStream::from_iter([
        record.implement(
            quote!(::core::clone::Clone for #traced),
            quote!(
                fn clone(&self) -> Self {
                    *self
                }
            ),
        ),
        record.implement(quote!(::core::marker::Copy for #traced), quote!()),
        debug(record, &members, &as_traced),
        record.implement(quote!(#private::Sealed<#private::Term> for #traced), quote!()),
        record.implement(quote!(::accfuse::Traced for #traced), terms),
        record.implement(quote!(#private::Sealed<::accfuse::Exp<#ty>> for #traced), quote!()),
        record.implement(
            quote!(::accfuse::IntoExp<#ty> for #traced),
            quote!(
                fn into_exp(self) -> Self {
                    self
                }
            ),
        ),
    ])
}

fn debug(record: &Record, members: &[Member], field_types: &[TokenStream]) -> TokenStream {
    let (traced, name) = (record.types().1, record.traced_name.to_string());
    let (parameters, _, bounds) = record.generics.split_for_impl();
    let bounds = bounds.iter().flat_map(|clause| &clause.predicates);
    let fields = members.iter().map(|member| match member {
        Member::Named(ident) => {
            let label = ident.unraw().to_string();
            quote!(.field(#label, &self.#member))
        }
        Member::Unnamed(_) => quote!(.field(&self.#member)),
    });
    let begin = if let Fields::Named(_) = record.fields { quote!(debug_struct) } else { quote!(debug_tuple) };
    quote! {
        #[automatically_derived]
        impl #parameters ::core::fmt::Debug for #traced where #(#bounds,)* #(#field_types: ::core::fmt::Debug,)* {
            fn fmt(&self, __formatter: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                __formatter.#begin(#name) #(#fields)* .finish()
            }
        }
    }
}

/// Whether `ty` uses a generic parameter in a way that Rust can infer it from. It cannot infer `C` from
/// `C::Base`.
fn tells_parameters(ty: &Type, generics: &Generics) -> bool {
    struct Uses<'a> {
        parameters: Vec<&'a Ident>,
        any: bool,
        projected: bool,
    }
    impl Visit<'_> for Uses<'_> {
        fn visit_ident(&mut self, ident: &Ident) {
            self.any |= self.parameters.contains(&ident);
        }

        fn visit_type_path(&mut self, ty: &TypePath) {
            let segments = &ty.path.segments;
            self.projected |=
                ty.qself.is_some() || segments.len() > 1 && self.parameters.contains(&&segments[0].ident);
            visit::visit_type_path(self, ty);
        }
    }

    let (types, constants) = (generics.type_params(), generics.const_params());
    let parameters = types.map(|ty| &ty.ident).chain(constants.map(|constant| &constant.ident)).collect();
    let mut uses = Uses { parameters, any: false, projected: false };
    uses.visit_type(ty);
    uses.any && !uses.projected
}
