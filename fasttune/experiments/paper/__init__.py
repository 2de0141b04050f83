"""The experiments of Ghawi and Pfeffer (2019): their design, measurement, tables and figures."""
