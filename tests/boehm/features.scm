;; What Guile asks of its collector: weak tables, guardians, threads, continuations, the compiler
;; and fork. Nothing that it prints depends on when collections happen.
(use-modules (ice-9 threads) (ice-9 weak-vector) (srfi srfi-1) (rnrs bytevectors)
             (system base compile))

(define (show . values) (write values) (newline))
(define (size table) (hash-fold (lambda (key value count) (+ count 1)) 0 table))
(define (mostly? count) (> count 800))

(define kept (map list (iota 1000)))
(define by-key (make-weak-key-hash-table))
(define by-value (make-weak-value-hash-table))
(define weak (make-weak-vector 1000 #f))
(define guardian (make-guardian))
(for-each (lambda (key)
            (let ((i (car key)))
              (hashq-set! by-key key (number->string i))
              (hashq-set! by-key (list i) 'lost)
              (hashv-set! by-value i (list i))
              (weak-vector-set! weak i (list i))
              (guardian (vector i (* i i)))))
          kept)
(gc) (gc)
(show 'kept (every (lambda (key) (equal? (hashq-ref by-key key) (number->string (car key)))) kept))
(show 'lost
      (mostly? (- 2000 (size by-key)))
      (mostly? (- 1000 (size by-value)))
      (mostly? (count (lambda (i) (not (weak-vector-ref weak i))) (iota 1000))))
;; Another thread runs the finalizers that hand objects to the guardian.
(show 'guarded
      (let loop ((seen 0))
        (or (mostly? seen)
            (let ((object (guardian)))
              (cond ((not object) (gc) (usleep 1000) (loop seen))
                    (else (and (= (vector-ref object 1) (expt (vector-ref object 0) 2))
                               (loop (+ seen 1)))))))))

(show 'symbols (length (delete-duplicates
                        (map (lambda (i) (string->symbol (format #f "s~a" (modulo i 100))))
                             (iota 2000))
                        eq?)))
(show 'numbers (modulo (fold * 1 (iota 2000 1)) 1000003) (fold + 0 (map exact->inexact (iota 5000))))
(show 'bytes (fold + 0 (map (lambda (n) (bytevector-u8-ref (make-bytevector n 7) (- n 1)))
                            (iota 100 1 997))))
(show 'continuations
      (let ((again #f) (turns '()))
        (let ((made (call/cc (lambda (k) (set! again k) '()))))
          (set! turns (cons (length made) turns))
          (if (< (length turns) 200) (again (iota (length turns))) (apply + turns)))))
(show 'deep (let down ((n 50000)) (if (= n 0) 0 (let ((box (list n))) (+ (down (- n 1)) (car box))))))
(show 'compiled ((compile '(lambda (n) (let loop ((i 0) (all '()))
                                         (if (= i n) (length all) (loop (+ i 1) (cons (* 1.5 i) all))))))
                 100000))

(force-output)
(let ((child (primitive-fork)))
  (when (= child 0)
    (gc)
    (primitive-exit (if (equal? kept (map list (iota 1000))) 0 1)))
  (show 'child (cdr (waitpid child))))

(show 'threads
      (map join-thread
           (map (lambda (n)
                  (call-with-new-thread
                   (lambda ()
                     (fold (lambda (i sum)
                             (+ sum (string-length (string-join (map number->string (iota 50 i n))))))
                           0 (iota 200)))))
                (iota 4 1))))
