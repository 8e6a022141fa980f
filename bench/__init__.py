"""Measures Stretto beside other inference engines; `python -m bench --help` lists the options."""

import os

# The peers read these when they are imported, and would otherwise report their use over the network.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.update(NNCF_CI="1")  # OpenVINO's quantiser has no other switch for that
