"""The Wyoming protocol, for Home Assistant."""

from importlib.util import find_spec

from avq.errors import OptionError

if not (find_spec("wyoming") and find_spec("zeroconf")):
    raise OptionError('--wyoming needs an extra: in the checkout, pip install ".[wyoming]"')
