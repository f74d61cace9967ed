#compdef gantry
# The program knows its commands and options. Where it offers nothing, zsh offers files.
local -a offered
offered=(${(f)"$(${~words[1]} --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
compadd -a offered || _files
