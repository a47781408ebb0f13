"""Reads the journal's ConfigMaps without pivot's own code."""

import base64
import gzip


def page_text(page):
    """All that a page of one shard holds, unpacked."""
    packed = map(base64.b64decode, page.get("binaryData", {}).values())
    texts = [*page.get("data", {}).values(), *(gzip.decompress(each).decode() for each in packed)]
    return "".join(texts)
