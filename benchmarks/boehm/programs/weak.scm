;; Guile: a weak table and the symbol table, both of which keep losing entries.
(define table (make-weak-key-hash-table))
(define keys (make-vector 200000 #f))
(do ((i 0 (+ i 1))) ((= i 600000))
  (let ((key (list i)))
    (vector-set! keys (modulo i 200000) key)
    (hashq-set! table key (string->symbol (number->string i)))))
(format #t "~a\n" (hashq-ref table (vector-ref keys 0)))
