//! Guesses from a column's name whether it holds personal data. A hash of an identifier is one too.

use dataforge_domain::Column;

#[rustfmt::skip]
const PLAIN: &[&str] = &[
    "email", "e_mail", "phone", "telephone", "mobile_number", "ssn", "social_security", "passport",
    "national_id", "tax_id", "drivers_license", "driver_license", "first_name", "firstname",
    "last_name", "lastname", "full_name", "surname", "dob", "birth_date", "birthdate", "birthday",
    "date_of_birth", "credit_card", "card_number", "iban", "street_address", "home_address",
];
#[rustfmt::skip]
const POSSIBLE: &[&str] = &[
    "address", "ip", "zip", "zipcode", "postcode", "postal_code", "gender", "ethnicity", "salary",
    "username", "latitude", "longitude", "customer_name", "device_id",
];
/// Beside one of these, the column is about such data and does not hold it.
#[rustfmt::skip]
const ABOUT: &[&str] = &[
    "is", "has", "count", "num", "enabled", "verified", "sent", "opt", "template", "type", "status",
    "at", "id", "rate", "campaign", "subject", "frequency", "model", "flag", "format",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Plain(&'static str),
    Possible(&'static str),
}

pub fn sign(column: &Column) -> Option<Sign> {
    let mut name = String::from("_");
    let mut previous = '_';
    for c in column.name.chars() {
        name.extend((c.is_uppercase() && previous.is_lowercase()).then_some('_'));
        name.push(if c.is_alphabetic() {
            c.to_ascii_lowercase()
        } else {
            '_'
        });
        previous = c;
    }
    name.push('_');
    let holds = |phrase: &&'static str| {
        let rest = name.replacen(&format!("_{phrase}_"), "_", 1);
        rest != name && !rest.split('_').any(|word| ABOUT.contains(&word))
    };
    let found = PLAIN
        .iter()
        .copied()
        .find(holds)
        .map(Sign::Plain)
        .or_else(|| POSSIBLE.iter().copied().find(holds).map(Sign::Possible));
    found.filter(|_| !column.data_type.to_lowercase().starts_with("bool"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_about_email_holds_no_address() {
        let of = |name, data_type| sign(&Column::new(name, data_type));
        assert_eq!(of("email_hash", "text"), Some(Sign::Plain("email")));
        assert_eq!(of("customerTaxId", "text"), Some(Sign::Plain("tax_id")));
        assert_eq!(of("IP_ADDRESS", "inet"), Some(Sign::Possible("address")));
        for (name, data_type) in [
            ("email_sent_at", "date"),
            ("address_id", "int"),
            ("show_email", "BOOLEAN"),
            ("ship", "text"),
        ] {
            assert_eq!(of(name, data_type), None, "{name}");
        }
    }
}
