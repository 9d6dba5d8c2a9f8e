"""`postrender helm`: runs either major of Helm so that hooks are rewritten too."""
