import sys

# The modules that were loaded before any test began.
_libraries = set()


def record_libraries():
    """Spares `forget_modules_in` from looking through the thousands of modules that are loaded by now."""
    _libraries.update(name for name, module in list(sys.modules.items()) if "site-packages" in _place_of(module))


def forget_modules_in(folder):
    """Has the modules below a folder imported anew, namespace packages too."""
    for name, module in list(sys.modules.items()):
        if name not in _libraries and str(folder) in _place_of(module):
            del sys.modules[name]


def _place_of(module):
    attributes = getattr(module, "__dict__", {})
    return f"{attributes.get('__file__')} {attributes.get('__path__')}"
