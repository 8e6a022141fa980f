"""Settings for every Python test."""

import os

# PoCL would compile each kernel a second time for its group size, which takes far longer than the tests then save.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
