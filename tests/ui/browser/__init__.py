"""The workbench in JupyterLab and Chromium. All these tests share one server and one page."""
