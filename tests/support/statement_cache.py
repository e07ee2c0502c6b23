"""A cache of compiled SQL statements for all engines of a test process.

Each test has new engines, and compiling their statements would be a quarter of its CPU time.
"""

from sqlalchemy.util import LRUCache

from workstation.db.encrypted_columns import EncryptedText
from workstation.db.metadata import metadata

MAX_STATEMENT_COUNT = 5000
TABLES_WITH_ENCRYPTED_COLUMNS = {
    table.name
    for table in metadata.tables.values()
    if any(isinstance(column.type, EncryptedText) for column in table.columns)
}


class SharedStatementCache:
    """A `compiled_cache` that identifies a dialect by its class, not by the instance of each engine.

    A statement that may use an encrypted column is not shared: its dialect selects the site's secret key.
    """

    def __init__(self):
        self._statements = LRUCache(MAX_STATEMENT_COUNT)

    def get(self, key):
        return self._statements.get(make_shared_key(key)) or self._statements.get(key)

    def __setitem__(self, key, statement):
        is_site_specific = any(name in statement.string for name in TABLES_WITH_ENCRYPTED_COLUMNS)
        self._statements[key if is_site_specific else make_shared_key(key)] = statement

    def attach_to_connection(self, connection):
        connection.execution_options(compiled_cache=self)


def make_shared_key(key):
    dialect, *other_parts = key
    return type(dialect), *other_parts
