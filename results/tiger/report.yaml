title: How well does the default agent play tiger?
caption: The tiger case of the record.
average: median
