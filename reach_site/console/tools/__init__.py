"""The tools' workbench: trying one, previewing its trim rules, adopting synonyms and importing."""
