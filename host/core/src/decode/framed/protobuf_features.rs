//! Expresses the `features` options of Protobuf's editions in the terms of proto2 and proto3, and removes them.
//!
//! Confluent's registry keeps an edition's file with no `edition` line, but with these options. Only two features change
//! what is read: whether an absent field is null or zero, and whether a message is written as a group.

use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
    UninterpretedOption,
};

#[derive(Clone, Copy, Default)]
struct Features {
    is_implicit: bool,
    is_required: bool,
    is_delimited: bool,
}

impl Features {
    /// These features, overridden by those in `options`, which are taken out.
    fn with(mut self, options: &mut Vec<UninterpretedOption>) -> Self {
        let is_feature = |option: &mut UninterpretedOption| {
            let first = option.name.first();
            first.is_some_and(|part| part.name_part == "features" && !part.is_extension)
        };
        for option in options.extract_if(.., is_feature) {
            // No two features have a value of the same name, so the values alone say enough.
            let values = [option.identifier_value(), option.aggregate_value()].join(" ");
            for word in values.split(|letter: char| !letter.is_alphabetic() && letter != '_') {
                match word {
                    "IMPLICIT" | "EXPLICIT" | "LEGACY_REQUIRED" => {
                        self.is_implicit = word == "IMPLICIT";
                        self.is_required = word == "LEGACY_REQUIRED";
                    }
                    "DELIMITED" | "LENGTH_PREFIXED" => self.is_delimited = word == "DELIMITED",
                    _ => {}
                }
            }
        }
        self
    }
}

/// Gives the features that hold in an element, and takes its own out of its options. Each kind of element has its own
/// type of options.
macro_rules! take_features {
    ($element:expr, $inherited:expr) => {
        match &mut $element.options {
            Some(options) => $inherited.with(&mut options.uninterpreted_option),
            None => $inherited,
        }
    };
}

/// Changes nothing that is read from a file with no such options.
pub fn apply(file: &mut FileDescriptorProto) {
    if file.syntax() == "proto3" {
        return;
    }
    let features = take_features!(file, Features::default());
    // Services have options too, and no part in a record.
    file.service.clear();
    clear_enums(&mut file.enum_type);
    for field in &mut file.extension {
        apply_to_field(field, features, &[]);
    }
    let mut singles = Vec::new();
    for message in &mut file.message_type {
        apply_to_message(message, features, &mut singles);
    }
    // Only proto3 has fields that are zero when absent. There, the others have to be marked.
    if singles.iter().any(|single| single.is_implicit) {
        for single in singles {
            single.field.proto3_optional = Some(!single.is_implicit);
        }
        file.syntax = Some("proto3".into());
    }
}

/// A field that is not repeated.
struct Single<'a> {
    field: &'a mut FieldDescriptorProto,
    is_implicit: bool,
}

fn apply_to_message<'a>(
    message: &'a mut DescriptorProto,
    inherited: Features,
    singles: &mut Vec<Single<'a>>,
) {
    let features = take_features!(message, inherited);
    clear_enums(&mut message.enum_type);
    for oneof in &mut message.oneof_decl {
        take_features!(oneof, features);
    }
    for range in &mut message.extension_range {
        take_features!(range, features);
    }
    let mut map_entries = Vec::new();
    for nested in &mut message.nested_type {
        if nested
            .options
            .as_ref()
            .is_some_and(|options| options.map_entry())
        {
            map_entries.push(nested.name().to_owned());
        } else {
            apply_to_message(nested, features, singles);
        }
    }
    for field in &mut message.extension {
        apply_to_field(field, features, &[]);
    }
    for field in &mut message.field {
        let Features { is_implicit, .. } = apply_to_field(field, features, &map_entries);
        if field.label() != Label::Repeated {
            singles.push(Single { field, is_implicit });
        }
    }
}

/// `map_entries` names the messages that hold the entries of maps, which are never groups.
fn apply_to_field(
    field: &mut FieldDescriptorProto,
    inherited: Features,
    map_entries: &[String],
) -> Features {
    let features = take_features!(field, inherited);
    if features.is_required {
        field.set_label(Label::Required);
    }
    // The compiler ignores this type if the name turns out to be an enum's.
    let may_be_message = field
        .type_name
        .as_ref()
        .is_some_and(|name| !map_entries.contains(name));
    if features.is_delimited && may_be_message {
        field.set_type(Type::Group);
    }
    features
}

fn clear_enums(enums: &mut [EnumDescriptorProto]) {
    for declared in enums {
        take_features!(declared, Features::default());
        for value in &mut declared.value {
            take_features!(value, Features::default());
        }
    }
}
