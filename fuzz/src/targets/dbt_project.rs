//! Any model, YAML and docs block are read, and are no change from themselves.

use dataforge::guardian::{files::File, names::Namespace, parse};

use super::migration::{assert_no_change, dialect};

pub fn run(input: &[u8]) {
    let Some((&style, text)) = input.split_first() else {
        return;
    };
    let Ok(text) = str::from_utf8(text) else {
        return;
    };
    let paths = [
        "models/a.sql",
        "models/a.yml",
        "models/a.md",
        "models/b.sql",
    ];
    let files: Vec<_> = paths
        .iter()
        .zip(text.split('\0'))
        .map(|(path, text)| File::new(path, text))
        .collect();
    let read =
        |before: &[File]| parse(before, &files, dialect(style), &Namespace::default()).unwrap();
    if style & 128 > 0 {
        assert_no_change(&read(&files));
    } else {
        read(&[]);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let models = [
        "{{ config(alias='x', meta={'a': {'b': \"}}\"}}) }} with m as ({{ made() }}) select b.*, m.x from {{ ref('b') }} b, m",
        "{% set l = ['é'] %}select id {%- for c in l %}, {{ c }}_n{% endfor %}{% if x %}, a{% else %}{# b #}{% endif %}",
        "select * exclude (a), cast(b as int) as c from (select 1 as a from {{ source('s', 't') }}) t (a) union select 2",
    ];
    let yaml = "models:\n- &m {name: a, config: {enabled: no}, description: \"{{ doc('d') }}\", meta: {owner: x}}\n\
                sources:\n- name: s\n  tables:\n  - <<: *m\n    columns: [{name: 1, tags: pii}]";
    let project = |model| {
        format!("{model}\0{yaml}\0{{% docs d %}}é{{% enddocs %}}\0select a from {{{{ ref('a') }}}}")
    };
    [2, 3, 130]
        .into_iter()
        .flat_map(|style| models.map(|model| [&[style], project(model).as_bytes()].concat()))
        .collect()
}
