"""Whether the cell rules are the ones that a model was fitted with."""

from gvss_cli.core.cell_rules import is_of_rules
from gvss_cli.store.records import Records
from gvss_cli.store.sql_text import equals


def have_rules_changed(records: Records, encoder_version: str | None) -> bool:
    """Whether rules were added, edited or removed since a model with this encoder version was fitted."""

    def is_in_use(version: str | None) -> bool:
        return bool(
            records.rows_once(f"SELECT 1 FROM routing WHERE {equals('encoder_version', version)} LIMIT 1")
        )

    rules = records.cell_rules
    if rules:
        return encoder_version != rules.version and (is_of_rules(encoder_version) or is_in_use(rules.version))
    # A router that has the rules from its policy logs their cells, with or without gvss.toml.
    return is_of_rules(encoder_version) and bool(records.count("routing")) and not is_in_use(encoder_version)
