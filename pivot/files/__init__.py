"""The one place that reads the files users type: YAML or JSON, as kubectl reads them.

`pivot.files.models` adds validation. It is not imported here, because pydantic is slow to load.
"""

from pivot.files.documents import Document, parse_documents, read_documents
from pivot.files.private import write_private

__all__ = ["Document", "parse_documents", "read_documents", "write_private"]
