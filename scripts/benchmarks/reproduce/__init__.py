"""`curiogym reproduce`: the CDRM paper's experiments, tables and figures."""
