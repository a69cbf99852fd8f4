//! Connect's own Timestamp is a true instant. But with `time.precision.mode=connect`, Debezium uses it for wall clocks.

use wasmhouse_sdk::scan::Shape;
use wasmhouse_sdk::schema::Schema;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Producer {
    Debezium,
    Other,
}

impl Producer {
    /// `unwrap` marks the rows that it recognises. Those that it has not seen or cannot tell have Debezium's names for
    /// their schemas.
    pub fn of(shape: &Shape) -> Self {
        let is_marked = shape.extras.iter().any(|(name, _)| name == "debezium");
        let name = shape
            .value_schema
            .as_ref()
            .and_then(|schema| schema.name.as_deref());
        if is_marked
            || name.is_some_and(|name| name.ends_with(".Value") || name.ends_with(".Envelope"))
        {
            return Self::Debezium;
        }
        Self::Other
    }

    pub fn means_instant(self, field: &Schema) -> bool {
        self == Self::Other
            && field.name.as_deref() == Some("org.apache.kafka.connect.data.Timestamp")
    }
}
