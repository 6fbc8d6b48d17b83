@python "%~dp0test" %*
