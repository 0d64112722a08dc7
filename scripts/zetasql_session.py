"""Runs BigQuery's SQL on ZetaSQL, Google's own analyser and reference implementation of it.

Each line of input is a statement as a JSON string. Each line of output is its rows as JSON.
"""

import json
import sys
from typing import Any

from zetasql.api import CatalogBuilder, PreparedQuery
from zetasql.types import AnalyzerOptions, LanguageOptions, ProductMode, ZetaSQLBuiltinFunctionOptions


def plain(cell: Any) -> Any:
    fields = cell.to_proto().ListFields()
    return fields[0][1] if fields else None


def main() -> None:
    language = LanguageOptions.maximum_features()
    language.product_mode = ProductMode.PRODUCT_EXTERNAL
    functions = ZetaSQLBuiltinFunctionOptions(language_options=language)
    catalog = CatalogBuilder("test").with_builtin_functions(functions).build()
    options = AnalyzerOptions(language_options=language, default_timezone="UTC")
    for line in sys.stdin:
        builder = PreparedQuery.builder().set_sql(json.loads(line)).set_analyzer_options(options)
        with builder.set_catalog(catalog).prepare() as query:
            rows = query.execute().content.table_data.row
        print(json.dumps([[plain(cell) for cell in row.cell] for row in rows]), flush=True)


if __name__ == "__main__":
    main()
