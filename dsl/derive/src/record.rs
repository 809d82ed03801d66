//! The user's struct, checked and put in the form that the generated code needs.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{Data, DeriveInput, Error, Fields, Generics, Member, Result, Type, Visibility};
use syn::{parse_quote, parse_quote_spanned};

/// A struct that can be an element.
pub struct Record {
    pub visibility: Visibility,
    pub name: Ident,
    /// The name of what a closure sees.
    pub traced_name: Ident,
    /// The struct's generics, with the bounds under which it is an element.
    pub generics: Generics,
    pub fields: Fields,
}

impl Record {
    pub fn new(mut input: DeriveInput) -> Result<Self> {
        let (name, arguments) = (input.ident.clone(), input.generics.split_for_impl().1);
        let ty: Type = parse_quote!(#name #arguments);
        NameSelf { name: &name, ty: &ty }.visit_derive_input_mut(&mut input);

        let fields = fields_of(input.data)?;
        if let Some(lifetime) = input.generics.lifetimes().next() {
            return Err(Error::new_spanned(lifetime, "an element cannot borrow: it is copied to the device"));
        }
        let mut pointers = Pointers(None);
        pointers.visit_fields(&fields);
        if let Some(pointer) = pointers.0 {
            let message =
                "an element cannot hold a reference or a pointer; store an index into another array";
            return Err(Error::new_spanned(pointer, message));
        }

        // The bounds are on the fields and not on the type parameters, since the `P` of an `Fp<P>` is no
        // element.
        let mut generics = input.generics;
        let bounds = &mut generics.make_where_clause().predicates;
        bounds.push(parse_quote_spanned!(name.span()=> #ty: ::core::marker::Copy + 'static));
        for ty in fields.iter().map(|field| &field.ty) {
            bounds.push(parse_quote_spanned!(ty.span()=> #ty: ::accfuse::Elem));
        }
        Ok(Self { visibility: input.vis, traced_name: format_ident!("{name}Exp"), name, generics, fields })
    }

    /// Its type, and that of what a closure sees.
    pub fn types(&self) -> (TokenStream, TokenStream) {
        let (Self { name, traced_name, .. }, arguments) = (self, self.generics.split_for_impl().1);
        (quote!(#name #arguments), quote!(#traced_name #arguments))
    }

    /// The name or the number of each field, and its type.
    pub fn members(&self) -> (Vec<Member>, Vec<&Type>) {
        self.fields.members().zip(self.fields.iter().map(|field| &field.ty)).unzip()
    }

    /// `impl #header { #items }`, for the parameters with which it is an element.
    pub fn implement(&self, header: TokenStream, items: TokenStream) -> TokenStream {
        let (parameters, _, bounds) = self.generics.split_for_impl();
        quote! {
            #[automatically_derived]
            impl #parameters #header #bounds { #items }
        }
    }
}

fn fields_of(data: Data) -> Result<Fields> {
    match data {
        Data::Struct(data) => Ok(data.fields),
        Data::Enum(data) => Err(Error::new_spanned(
            data.enum_token,
            "an enum cannot be an element; use a struct with an integer for the variant",
        )),
        Data::Union(data) => Err(Error::new_spanned(
            data.union_token,
            "a union cannot be an element; use an integer, and `from_bits` for a float in it",
        )),
    }
}

/// Replaces `Self`, which would mean the generated struct once it is copied there.
struct NameSelf<'a> {
    name: &'a Ident,
    ty: &'a Type,
}

impl VisitMut for NameSelf<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::Path(path) if path.path.is_ident("Self") => *ty = self.ty.clone(),
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }

    fn visit_ident_mut(&mut self, ident: &mut Ident) {
        if ident == "Self" {
            *ident = self.name.clone();
        }
    }
}

/// Finds the first reference or pointer.
struct Pointers<'a>(Option<&'a Type>);

impl<'a> Visit<'a> for Pointers<'a> {
    fn visit_type(&mut self, ty: &'a Type) {
        match ty {
            Type::Reference(_) | Type::Ptr(_) => _ = self.0.get_or_insert(ty),
            // A named type need not store its type arguments, so they are not searched.
            Type::Array(_) | Type::Tuple(_) | Type::Group(_) | Type::Paren(_) => visit::visit_type(self, ty),
            _ => {}
        }
    }
}
