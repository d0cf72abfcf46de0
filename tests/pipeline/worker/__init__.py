"""The rig's assertions show their values, as a test's do."""

import pytest

pytest.register_assert_rewrite("tests.pipeline.worker.rig")
