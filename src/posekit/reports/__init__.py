"""The error report and the contact sheet."""
