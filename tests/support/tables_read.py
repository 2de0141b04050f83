"""Between lists of rows and what the reader takes or gives."""


def joined(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def lines(table):
    """The names of the columns, and then each row, with None for a gap."""
    return [list(table.frame), *table.frame.to_numpy(object, na_value=None).tolist()]
