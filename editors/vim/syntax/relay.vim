" Colours for Relay text.
if exists("b:current_syntax")
  finish
endif

syntax keyword relayKeyword as def else extern fn free_var if import let match type
syntax keyword relayBoolean True False
syntax match relayOperator "\<[a-z_][A-Za-z0-9_.]*\ze("
syntax match relayAttribute "\<[a-z_]\w*\ze=[^=>]"
syntax match relayType "\<\u\w*"
syntax match relayType "\<\(bool\|u\?int\(8\|16\|32\|64\)\|float\(16\|32\|64\)\)\>"
syntax match relayNumber "\<\d\+\(\.\d*\)\?\([eE][-+]\?\d\+\)\?\([fiu]\d*\)\?\|\<\(inf\|nan\)f\d*\>"
syntax match relayField "\.\d\+"
syntax match relayVariable +%\(\w\+\|"\([^"\\]\|\\.\)*"\)+
syntax match relayGlobal +@\([A-Za-z0-9_.]*\w\|"\([^"\\]\|\\.\)*"\)+
syntax match relayDirective "#\[.\{-}\]"
syntax region relayString start=+"+ skip=+\\.+ end=+"+ oneline
syntax match relayComment "//.*" contains=@Spell
syntax region relayBlockComment start="/\*" end="\*/" contains=relayBlockComment,@Spell

highlight default link relayKeyword Keyword
highlight default link relayBoolean Boolean
highlight default link relayOperator Function
highlight default link relayAttribute Label
highlight default link relayType Type
highlight default link relayNumber Number
highlight default link relayVariable Identifier
highlight default link relayGlobal Function
highlight default link relayDirective PreProc
highlight default link relayString String
highlight default link relayComment Comment
highlight default link relayBlockComment Comment

let b:current_syntax = "relay"
