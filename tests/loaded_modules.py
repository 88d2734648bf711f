import sys


def forget_modules_in(folder):
    """Has the modules below a folder imported anew, namespace packages too."""
    for name, module in list(sys.modules.items()):
        attributes = getattr(module, "__dict__", {})
        if str(folder) in f"{attributes.get('__file__')} {attributes.get('__path__')}":
            del sys.modules[name]
