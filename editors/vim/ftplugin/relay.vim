setlocal commentstring=//\ %s comments=:// expandtab shiftwidth=2
let b:undo_ftplugin = "setlocal commentstring< comments< expandtab< shiftwidth<"
