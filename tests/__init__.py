from pathlib import Path

import pytest

# pytest explains a failed `assert` only in test modules, and in the helpers that it is told of.
pytest.register_assert_rewrite(*(f"tests.{path.name}" for path in Path(__file__).parent.glob("*/")))
