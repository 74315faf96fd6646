"""The stand-in package, for processes with `Server.environment()`."""

from tests.standin import loopback, package

globals().update(package.Package(loopback.Client()).namespace())
del loopback, package
